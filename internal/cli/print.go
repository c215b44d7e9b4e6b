package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// isUnsafe reports whether r could command a terminal, or reorder what it shows.
func isUnsafe(r rune) bool {
	control := unicode.IsControl(r) && r != '\n' && r != '\t'
	bidi := '\u202a' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069'
	return control || bidi
}

// printable spells out the characters of s that a terminal would obey. All text
// from servers, models and scripts passes through it. The spelling is JSON's,
// so compact JSON keeps its meaning.
func printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isUnsafe) {
		return s
	}
	var b strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if isUnsafe(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// A printableWriter applies printable to each write, which must hold whole characters.
type printableWriter struct{ out io.Writer }

func (w printableWriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.out, printable(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// oneLine fits s on one line of at most width characters.
func oneLine(s string, width int) string {
	runes := []rune(printable(strings.Join(strings.Fields(s), " ")))
	if len(runes) > width {
		runes = append(runes[:max(width-1, 0)], '…')
	}
	return string(runes)
}

func (c *cli) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
}

// printText writes text to standard output, ending it with one line end.
func printText(text string) error {
	_, err := fmt.Fprintln(printableWriter{os.Stdout}, strings.TrimSuffix(text, "\n"))
	return err
}

func printJSON(v any) error {
	enc := json.NewEncoder(printableWriter{os.Stdout})
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// printTable writes aligned columns to standard output. The first row is the heading.
func printTable(rows [][]string) error { return printText(table(rows)) }

// table aligns rows of cells, each cut to one line.
func table(rows [][]string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell, 100)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	w.Flush()
	return strings.TrimSuffix(text.String(), "\n")
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}

// duration rounds d to what a reader cares about.
func duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Millisecond).String()
}
