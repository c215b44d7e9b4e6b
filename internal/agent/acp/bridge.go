package acp

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

const (
	bridgeArg = "acp-bridge"
	// The token is kept out of the arguments, which other users can see.
	tokenVariable = "MCP_AGENT_PROXY_BRIDGE_TOKEN"
)

// Init must be called at the start of main. In a process that an external agent
// started as its MCP server, it joins stdio to the run's tools and never returns.
func Init() {
	if len(os.Args) != 3 || os.Args[1] != bridgeArg {
		return
	}
	conn, err := net.Dial("tcp", os.Args[2])
	if err != nil {
		fmt.Fprintln(os.Stderr, "the run that offered these tools has ended:", err)
		os.Exit(1)
	}
	go func() {
		_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(os.Getenv(tokenVariable)), os.Stdin))
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(os.Stdout, conn)
	os.Exit(0)
}
