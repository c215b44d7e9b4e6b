package e2e

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const importsModule = "mcp-agent-proxy/"

// importsBase is the first layer. It imports nothing of this module.
var importsBase = []string{"internal/atomicfile", "internal/grant", "internal/lazy", "internal/nonblock", "internal/symlink", "internal/text", "internal/wait", "internal/wire"}

// importsHelpers is the second layer. It imports only the first. Every folder above may import both.
var importsHelpers = []string{"internal/proc", "internal/redact", "internal/search", "internal/task", "internal/tracing", "internal/trust", "liveness"}

// importsAllowed is the layers above those: what else each folder may
// import of this module, besides itself. A subfolder has its parent's rights.
var importsAllowed = map[string][]string{
	"internal/model":     {},
	"internal/price":     {"internal/model"},
	"internal/mcptask":   {},
	"internal/store":     {},
	"internal/question":  {},
	"workflow":           {},
	"internal/dirindex":  {"internal/grant"},
	"internal/pathguard": {"internal/grant"},
	"internal/secrets":   {"internal/config", "internal/configfile", "internal/dirindex"},
	"internal/memory":    {"internal/store"},
	"internal/git":       {},
	"internal/sandbox":   {},
	"internal/confine":   {"internal/config", "internal/git", "internal/paths", "internal/sandbox"},
	"internal/workspace": {"internal/confine", "internal/grep", "internal/git", "internal/pathguard", "internal/config"},
	"internal/assets":    {"internal/paths", "workflow"},
	"internal/grep":      {},
	"internal/agent":     {"internal/paths", "internal/model"},
	"upstream":           {"internal/mcptask", "internal/confine", "internal/config", "internal/entry"},
	"internal/auth":      {"internal/config"},
	"internal/daemon":    {"internal/config", "upstream"},
	"internal/serverlog": {},
	"internal/gateway":   {"internal/question", "internal/mcptask", "internal/pathguard", "internal/paths", "internal/secrets", "internal/config", "upstream"},
	"internal/calllog":   {"internal/config", "internal/gateway", "internal/paths", "internal/secrets", "upstream"},
	"proxy":              {"internal/mcptask", "internal/config", "internal/auth", "internal/gateway", "upstream"},
	"internal/changes":   {"internal/git", "internal/store"},
	"internal/run": {
		"internal/changes", "internal/secrets",
		"internal/assets", "internal/confine", "internal/sandbox", "internal/pathguard", "internal/config", "internal/store", "internal/memory",
		"internal/model", "internal/price", "internal/agent", "internal/git", "internal/workspace", "workflow", "internal/gateway", "internal/question",
	},
	"internal/doctor":  {"internal/auth", "internal/paths", "internal/sandbox", "internal/store", "internal/config", "internal/entry", "internal/editors", "internal/install", "upstream", "workflow"},
	"tools":            {"internal/question", "internal/mcptask", "internal/confine", "internal/config", "internal/gateway", "internal/run", "workflow", "upstream"},
	"internal/metrics": {"internal/run", "upstream"},
	"internal/web":     {"internal/calllog", "internal/config", "internal/serverlog", "internal/question", "internal/gateway", "internal/store", "internal/run", "upstream"},
	"internal/app":     {"internal", "workflow", "upstream", "proxy", "tools"},
	"internal/cli":     {"internal", "workflow", "upstream", "proxy"},
	"cmd":              {"internal/cli"},
	"packaging":        {},

	"internal/configfile": {},
	"internal/paths":      {},
	"internal/entry":      {"internal/configfile", "internal/paths"},
	"internal/keyfile":    {"internal/configfile", "internal/paths", "internal/entry"},
	"internal/editors":    {"internal/configfile", "internal/paths", "internal/entry"},
	"internal/config":     {"internal/configfile", "internal/paths", "internal/entry", "internal/editors"},
	"internal/configedit": {"internal/configfile", "internal/paths", "internal/entry", "internal/config", "internal/keyfile"},
	"internal/install":    {"internal/configfile", "internal/paths", "internal/entry", "internal/editors", "internal/config", "internal/keyfile"},
}

// importsAdapters are chosen by the wiring, so only internal/app may import them.
var importsAdapters = []string{"internal/model/anthropic", "internal/model/openai", "internal/agent/acp", "internal/run/temporal", "internal/tracing/otlp"}

// importsForTests never reach the binary, which so holds no fake model.
var importsForTests = []string{"e2e", "bench", "internal/testenv", "internal/auth/authtest", "internal/model/modeltest", "internal/model/tinymodel"}

// importsWithin returns the folder of folders that holds pkg, or "".
func importsWithin(pkg string, folders []string) string {
	for _, folder := range folders {
		if pkg == folder || strings.HasPrefix(pkg, folder+"/") {
			return folder
		}
	}
	return ""
}

// The files are parsed, not listed by go list, so that those of every system count.
func TestImportsPointOneWay(t *testing.T) {
	layers := slices.AppendSeq(slices.Concat(importsBase, importsHelpers), maps.Keys(importsAllowed))
	checked := 0
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "node_modules" { // the JavaScript tools' packages hold Go files too
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "testdata") {
			return err
		}
		pkg := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), "../")
		if importsWithin(pkg, append([]string{"examples"}, importsForTests...)) != "" {
			return nil
		}
		layer := importsWithin(pkg, layers)
		if layer == "" {
			t.Errorf("%s has no place in importsAllowed", pkg)
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		allowed := []string{layer}
		if slices.Contains(importsHelpers, layer) {
			allowed = append(allowed, importsBase...)
		} else if !slices.Contains(importsBase, layer) {
			allowed = slices.Concat(allowed, importsBase, importsHelpers, importsAllowed[layer])
		}
		for _, spec := range file.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			target, ours := strings.CutPrefix(name, importsModule)
			if !ours {
				continue
			}
			checked++
			if adapter := importsWithin(target, importsAdapters); adapter != "" && layer != "internal/app" && importsWithin(pkg, importsAdapters) != adapter {
				t.Errorf("%s imports the adapter %s, which only internal/app may", path, target)
			} else if importsWithin(target, allowed) == "" {
				t.Errorf("%s imports %s, against the design's direction", path, target)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func TestBinaryImportsNoTestPackage(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", importsModule+"cmd/mcp-agent-proxy").Output()
	if err != nil {
		t.Fatal(err)
	}
	outside := []string{"github.com/chromedp", "github.com/rogpeppe/go-internal/testscript", "pgregory.net/rapid", "go.uber.org/goleak"}
	for _, dep := range strings.Fields(string(deps)) {
		if pkg, ours := strings.CutPrefix(dep, importsModule); ours && importsWithin(pkg, importsForTests) != "" || importsWithin(dep, outside) != "" {
			t.Errorf("the binary imports %s", dep)
		}
	}
}
