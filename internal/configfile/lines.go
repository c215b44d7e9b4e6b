package configfile

import (
	"strings"

	"mcp-agent-proxy/internal/text"
)

// AppendLines adds whole lines to a saved text file, in its encoding and with its line ends.
func AppendLines(data []byte, lines string) []byte {
	old := string(text.Decode(data))
	if old != "" && !strings.HasSuffix(old, "\n") {
		lines = "\n" + lines
	}
	return encodeLike(data, old+withLineEndsOf(old, lines))
}

// RemoveLines undoes AppendLines, and reports whether the lines were there.
func RemoveLines(data []byte, lines string) (rest []byte, found bool) {
	old := string(text.Decode(data))
	before, after, found := strings.Cut("\n"+old, "\n"+withLineEndsOf(old, lines))
	if !found {
		return data, false
	}
	return encodeLike(data, (before + "\n" + after)[1:]), true
}

func withLineEndsOf(file, lines string) string {
	if strings.Contains(file, "\r\n") {
		return strings.ReplaceAll(lines, "\n", "\r\n")
	}
	return lines
}

func encodeLike(original []byte, content string) []byte {
	return text.Encode(text.EncodingOf(original), []byte(content))
}
