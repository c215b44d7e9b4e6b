package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
)

// unit is 64 bytes of source-like text, with the escapes that real results carry.
const unit = "\tif err := step(\"name\", 42); err != nil { return err } // okay.\n"

func payload(size int) string { return strings.Repeat(unit, size/len(unit)+1)[:size] }

// serveUpstream answers echo{tag, size} with tag followed by size bytes of text.
func serveUpstream(args []string) error {
	flags := flag.NewFlagSet("upstream", flag.ExitOnError)
	count := flags.Int("tools", 1, "number of tools to list")
	_ = flags.Parse(args) // exits on error

	const schema = `{"type":"object","properties":{"tag":{"type":"string"},"size":{"type":"integer"}}}`
	tools := []string{`{"name":"echo","description":"Returns tag and size bytes.","inputSchema":` + schema + `}`}
	for i := 1; i < *count; i++ {
		tools = append(tools, fmt.Sprintf(`{"name":"filler_%d","description":"Filler number %d.","inputSchema":%s}`, i, i, schema))
	}

	encoded := map[int][]byte{}
	in, out := bufio.NewReaderSize(os.Stdin, 1<<16), bufio.NewWriterSize(os.Stdout, 1<<16)
	for {
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		line, err := in.ReadBytes('\n')
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		var req struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Arguments struct {
					Tag  string
					Size int
				}
			}
		}
		if json.Unmarshal(line, &req) != nil || req.ID == nil {
			continue
		}
		fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,`, req.ID)
		switch req.Method {
		case "initialize":
			fmt.Fprint(out, `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mcpload","version":"1"}}`)
		case "ping":
			fmt.Fprint(out, `"result":{}`)
		case "tools/list":
			fmt.Fprint(out, `"result":{"tools":[`+strings.Join(tools, ",")+`]}`)
		case "tools/call":
			size := req.Params.Arguments.Size
			if encoded[size] == nil {
				quoted, _ := json.Marshal(payload(size))
				encoded[size] = quoted[1:]
			}
			fmt.Fprint(out, `"result":{"content":[{"type":"text","text":"`+req.Params.Arguments.Tag)
			_, _ = out.Write(encoded[size]) // Flush reports errors
			fmt.Fprint(out, `}]}`)
		default:
			fmt.Fprint(out, `"error":{"code":-32601,"message":"method not found"}`)
		}
		fmt.Fprint(out, "}\n")
	}
}
