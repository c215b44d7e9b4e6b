package search

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTerms(t *testing.T) {
	for text, want := range map[string]string{
		"Listing the directories":  "list directori",
		"github__create_issue":     "github creat issu",
		"readFile HTTPServer URLs": "read file readfil http server httpserver url",
		"Café cafe\u0301 ＣＡＦＥ":     "cafe cafe cafe",
		"读文件v2":                    "读 文 读文 件 文件 v2",
		"a\x00b\xffc":              "b c",
		strings.Repeat("7", 1000):  strings.Repeat("7", maxWord),
	} {
		if got := strings.Join(Terms(text), " "); got != want {
			t.Errorf("Terms(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestFind(t *testing.T) {
	docs := []Doc{
		{"disk__write", "Store text. Unlike archive, it keeps no copy.", nil},
		{"disk__remove_directory", "Remove a directory.", nil},
		{"disk__pack", "Make an archive. It is slow.", json.RawMessage(`{"properties":{"format":{"enum":["gzip"]}}}`)},
		{"mail__archive", "Put a message away.", json.RawMessage(`not JSON`)},
		{"mail__search", "Look through messages.", nil},
		{"mail__search_all", "Search, search and search the mail.", nil},
		{"GitHub__getIssue", "", nil},
	}
	index := New(docs)
	for _, c := range []struct{ why, query, want string }{
		{"a name beats a summary, which beats a detail", "archives", "mail__archive disk__pack disk__write"},
		{"synonyms", "delete a folder", "disk__remove_directory"},
		{"a prefix", "archi", "mail__archive disk__pack disk__write"},
		{"a parameter's choices", "gzip", "disk__pack"},
		{"camelCase", "github issues", "GitHub__getIssue"},
		{"an exact name comes first", "search", "mail__search mail__search_all"},
		{"a server's name", "disk", "disk__write disk__pack disk__remove_directory"},
		{"no match", "giraffe", ""},
		{"only filler", "of the", ""},
		{"no query lists all, up to the limit", " ", "disk__write disk__remove_directory disk__pack"},
	} {
		var names []string
		for _, i := range index.Find(c.query, 3) {
			names = append(names, docs[i].Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s: Find(%q) = %q, want %q", c.why, c.query, got, c.want)
		}
	}
	if len(index.Find("disk", -1))+len(New(nil).Find("disk", 5)) != 0 {
		t.Error("a negative limit or an empty index gave matches")
	}
}

// The store keeps terms as text, joined by spaces.
func FuzzFind(f *testing.F) {
	f.Add("read_File", "Ünï 读文件 \x00\xff. More", "read_file")
	f.Fuzz(func(t *testing.T, name, description, query string) {
		terms := Terms(description)
		joined := strings.Join(terms, " ")
		if !slices.Equal(strings.Fields(joined), terms) || strings.ToValidUTF8(joined, "") != joined || strings.Contains(joined, "\x00") {
			t.Fatalf("terms = %q", terms)
		}
		index := New([]Doc{{name, description, json.RawMessage(query)}, {}})
		index.Find(query, 2)
		if len(terms) > 0 && len(index.Find(description, 2)) == 0 {
			t.Fatal("a description does not find its tool")
		}
	})
}

func BenchmarkFind(b *testing.B) {
	docs := make([]Doc, 5000)
	for i := range docs {
		docs[i] = Doc{Name: fmt.Sprintf("server%d__list_thing%d", i/100, i%100), Description: "List the things of a project. Gives their names and sizes."}
	}
	index := New(docs)
	for b.Loop() {
		index.Find("show the things in my project", 8)
	}
}
