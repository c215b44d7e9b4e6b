package workspace

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"mcp-agent-proxy/internal/grep"
	"mcp-agent-proxy/internal/text"
)

// eachLine calls visit with each line of a text file until it returns false.
// A line ends in "\n" however the file ends it, and is valid only during the call.
func eachLine(file io.Reader, visit func(number int, line []byte) (more bool)) error {
	r := bufio.NewReaderSize(text.NewReader(file), text.SniffBytes)
	head, _ := r.Peek(text.SniffBytes) // an error comes again below
	if text.IsBinary(head) {
		return grep.ErrBinary
	}
	var line []byte
	for number := 1; ; number++ {
		var err error
		line, err = appendLine(line[:0], r)
		if err != nil {
			return err
		}
		if body, ok := bytes.CutSuffix(line, []byte("\r\n")); ok {
			line = append(body, '\n')
		}
		if len(line) == 0 || !visit(number, line) {
			return nil
		}
	}
}

// appendLine appends r's next line to line. At the end of r it appends nothing.
func appendLine(line []byte, r *bufio.Reader) ([]byte, error) {
	for {
		part, err := r.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case len(line) > maxFileBytes:
			return nil, grep.ErrLongLine
		case errors.Is(err, io.EOF):
			return line, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return line, err
		}
	}
}
