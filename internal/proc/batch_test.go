package proc

import "testing"

func TestBatchCommandLine(t *testing.T) {
	const script = `C:\Program Files\nodejs\mock.cmd`
	if !isBatch(script) || !isBatch(`a.BAT`) || isBatch(`C:\a.cmd\node.exe`) {
		t.Error("isBatch goes by something other than the extension")
	}
	for arg, want := range map[string]string{
		"-y":            `-y`,
		"@scope/pkg":    `@scope/pkg`,
		"a b & c":       `"a b & c"`,
		"a|b>c^(d)!e!":  `"a|b>c^(d)!e!"`,
		"":              `""`,
		`{"k":"a & b"}`: `"{""k"":""a & b""}"`,
		`C:\my dir\`:    `"C:\my dir\\"`,
		`a\"b`:          `"a\\""b"`,
		"%PATH%":        `"%%cd:~,%PATH%%cd:~,%"`,
		"café":          `"café"`,
	} {
		got, err := batchCommandLine(script, []string{arg})
		if want = `cmd.exe /d /e:on /v:off /s /c ""` + script + `" ` + want + `"`; got != want || err != nil {
			t.Errorf("%q:\n got %s, %v\nwant %s", arg, got, err, want)
		}
	}
	if line, err := batchCommandLine(script, []string{"a\nb"}); err == nil {
		t.Errorf("a line break, at which cmd.exe stops reading, gave %s", line)
	}
}
