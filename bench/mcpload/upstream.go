package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
)

// serveUpstream is a server whose tool echo returns a tag, and then a payload.
func serveUpstream(args []string) error {
	flags := flag.NewFlagSet("upstream", flag.ExitOnError)
	count := flags.Int("tools", 1, "number of tools to list")
	port := flags.String("port", "", "serve Streamable HTTP on this loopback port, not stdio")
	_ = flags.Parse(args) // exits on error

	const schema = `{"type":"object","properties":{"tag":{"type":"string"},"size":{"type":"integer"},"shape":{"type":"string"}}}`
	tools := []string{`{"name":"echo","description":"Returns tag and size bytes.","inputSchema":` + schema + `}`}
	for i := 1; i < *count; i++ {
		tools = append(tools, fmt.Sprintf(`{"name":"filler_%d","description":"Filler number %d.","inputSchema":%s}`, i, i, schema))
	}
	u := &upstream{tools: strings.Join(tools, ",")}
	if *port != "" {
		return (&http.Server{Addr: "127.0.0.1:" + *port, Handler: u, ReadHeaderTimeout: callTimeout}).ListenAndServe()
	}
	return u.serveStdio()
}

type upstream struct {
	tools   string
	encoded sync.Map // payload → its resultEnd
}

func (u *upstream) serveStdio() error {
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
		u.answer(out, line)
	}
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var message bytes.Buffer
	if _, err := message.ReadFrom(r.Body); err != nil || r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if !u.answer(w, message.Bytes()) {
		w.WriteHeader(http.StatusAccepted)
	}
}

// answer writes the reply to a message, and reports whether it has one. The transport reports a failed write.
func (u *upstream) answer(out io.Writer, message []byte) bool {
	var req struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Arguments struct {
				Tag string
				payload
			}
		}
	}
	if json.Unmarshal(message, &req) != nil || req.ID == nil {
		return false
	}
	fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,`, req.ID)
	switch req.Method {
	case "initialize":
		fmt.Fprint(out, `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mcpload","version":"1"}}`)
	case "ping":
		fmt.Fprint(out, `"result":{}`)
	case "tools/list":
		fmt.Fprint(out, `"result":{"tools":[`+u.tools+`]}`)
	case "tools/call":
		fmt.Fprint(out, `"result":`+resultStart+req.Params.Arguments.Tag)
		_, _ = out.Write(u.resultEnd(req.Params.Arguments.payload))
	default:
		fmt.Fprint(out, `"error":{"code":-32601,"message":"method not found"}`)
	}
	fmt.Fprint(out, "}\n")
	return true
}

func (u *upstream) resultEnd(p payload) []byte {
	end, ok := u.encoded.Load(p)
	if !ok {
		end = p.resultEnd()
		u.encoded.Store(p, end)
	}
	return end.([]byte)
}
