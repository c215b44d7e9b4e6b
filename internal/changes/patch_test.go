package changes

import (
	"strings"
	"testing"
)

func TestCountsOfLines(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"1\n2\n3\n", "1\nb\n3\n", "a (+1 -1)"},
		{"1\n12\n3\n", "1\n2\n3\n", "a (+1 -1)"},
		{"1\n1\n", "1\n1\n1\n", "a (+1 -0)"},
		{"1\n2\n", "0\n1\n2\n", "a (+1 -0)"},
		{"1\n2\n", "1\n", "a (+0 -1)"},
		{"1\n2", "1\n2\n", "a (+1 -1)"},
		{"1\n2", "0\n2", "a (+1 -1)"},
		{"12\n", "1\n2\n", "a (+2 -1)"},
		{"", "\n\n", "a (+2 -0)"},
	} {
		d := Delta{Path: "a", Before: NewVersion(0o644, []byte(c.before)), After: NewVersion(0o644, []byte(c.after))}
		if got := d.count().String(); got != c.want {
			t.Errorf("from %q to %q: got %s, want %s", c.before, c.after, got, c.want)
		}
	}
}

func TestAUTF16FileIsShownAsMaskedText(t *testing.T) {
	d := Delta{Path: "a", Before: NewVersion(0o644, []byte("\xff\xfea\x00\n\x00")), After: NewVersion(0o644, []byte("\xff\xfek\x00e\x00y\x00\n\x00"))}
	patch, omitted := d.Patch(strings.NewReplacer("key", "***").Replace)
	if count := d.count().String(); !strings.HasSuffix(patch, "\n-a\n+***\n") || count != "a (+1 -1)" {
		t.Errorf("got %q, %q and %s", patch, omitted, count)
	}
	d.After = NewVersion(0o644, []byte("\xff\xfe\x00\x00"))
	if _, omitted := d.Patch(strings.ToUpper); omitted != "it is binary" {
		t.Errorf("a NUL character is shown: %q", omitted)
	}
}
