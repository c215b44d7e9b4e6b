package changes

import "testing"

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
