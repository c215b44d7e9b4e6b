// Command mcpload measures what an MCP proxy adds to a tool call. It uses no
// MCP library, so it favours no proxy, and it talks to loopback only.
//
//	mcpload upstream [-tools N] [-port N]   a server whose "echo" tool costs almost nothing
//	mcpload stdio [flags] -- COMMAND...     load COMMAND over its stdin and stdout
//	mcpload http -url URL [flags] -- COMMAND...   start COMMAND, then load URL
//	mcpload compare -proxy BINARY [-peer COMMAND -peer-url URL]   run them all in turns, and judge the targets
//
// The loads call the first listed tool whose name ends in "echo", check every
// reply, and print one JSON object. CPU and private memory are COMMAND's own process,
// read from /proc, without its children.
package main

import (
	"fmt"
	"os"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: mcpload upstream|stdio|http|compare [flags] [-- COMMAND...]")
		os.Exit(2)
	}
	var err error
	switch mode := os.Args[1]; mode {
	case "upstream":
		err = serveUpstream(os.Args[2:])
	case "stdio", "http":
		err = measureCommand(mode, os.Args[2:])
	case "compare":
		err = compare(os.Args[2:])
	default:
		err = fmt.Errorf("unknown mode %q", mode)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mcpload:", err)
		os.Exit(1)
	}
}
