package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"mcp-agent-proxy/internal/task"
)

const (
	maxReadBytes  = 1 << 20   // of text, in one answer
	maxImageBytes = 3_750_000 // 5 MB as base64, the least that a model API takes
	maxEditBytes  = 32 << 20  // of a file that is held in memory
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"the first line to read, from 1"`
	Limit  int    `json:"limit,omitempty" jsonschema:"how many lines; by default all"`
}

func (v *view) readFile(ctx context.Context, a readArgs) (task.ToolResult, error) {
	rel, err := v.readable(a.Path)
	if err != nil {
		return task.ToolResult{}, err
	}
	file, info, err := v.openFile(rel)
	if errors.Is(err, fs.ErrNotExist) {
		v.saw(rel, absent)
	}
	if err != nil {
		return task.ToolResult{}, fileError(a.Path, err)
	}
	defer file.Close()
	// Stamped first: if the file changes while we read, a later write is refused.
	stamp, err := stampFile(file, info)
	if err != nil {
		return task.ToolResult{}, fileError(a.Path, err)
	}
	v.saw(rel, stamp)

	answer, err := readLines(ctx, file, max(a.Offset, 1), a.Limit)
	if errors.Is(err, errBinary) {
		if image, ok := readImage(file, info.Size()); ok {
			return image, nil
		}
		err = fmt.Errorf("%w (%d bytes)", err, info.Size())
	}
	if err != nil {
		return task.ToolResult{}, fileError(a.Path, err)
	}
	return task.TextResult(answer), nil
}

func readLines(ctx context.Context, file io.Reader, first, limit int) (string, error) {
	var out strings.Builder
	var last int
	var note string
	err := eachLine(file, func(number int, line []byte, cut bool) bool {
		switch last = number; {
		case number < first:
		case limit > 0 && number-first >= limit, out.Len()+len(line) > maxReadBytes:
			note = fmt.Sprintf("the file goes on; read on with offset %d", number)
		case cut:
			out.WriteString(strings.ToValidUTF8(string(line), ""))
			note = fmt.Sprintf("line %d is cut at %d bytes; read on with offset %d", number, maxReadBytes, number+1)
		default:
			out.Write(line)
		}
		return note == "" && ctx.Err() == nil
	})
	if err = errors.Join(err, ctx.Err()); err != nil {
		return "", err
	}
	if first > max(last, 1) {
		return "", fmt.Errorf("offset %d is past its last line, %d", first, last)
	}
	answer := out.String()
	if !utf8.ValidString(answer) {
		answer = withNote(answer, "the file is not UTF-8; \ufffd stands for each byte that could not be shown")
	}
	if note != "" {
		answer = withNote(answer, "%s", note)
	}
	return answer, nil
}

func readImage(file io.ReaderAt, size int64) (task.ToolResult, bool) {
	if size > maxImageBytes {
		return task.ToolResult{}, false
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	mime := http.DetectContentType(data)
	if err != nil || !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mime) {
		return task.ToolResult{}, false
	}
	block := task.Encode(struct {
		Type string `json:"type"`
		MIME string `json:"mimeType"`
		Data []byte `json:"data"`
	}{"image", mime, data})
	return task.ToolResult{Content: []json.RawMessage{block}}, true
}

// openFile opens a regular file. Opening a pipe or a device could block for good.
func (v *view) openFile(rel string) (*os.File, fs.FileInfo, error) {
	info, err := v.root.Stat(rel)
	switch {
	case err != nil:
		return nil, nil, err
	case info.IsDir():
		return nil, nil, errors.New("it is a folder; list_files shows what is in it")
	case !info.Mode().IsRegular():
		return nil, nil, errors.New("it is not a regular file")
	}
	file, err := v.root.Open(rel)
	return file, info, err
}
