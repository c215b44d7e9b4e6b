package proc

import (
	"slices"
	"testing"
)

func TestEnviron(t *testing.T) {
	needed := []string{
		"PATH=/bin", "HOME=/h", "LC_ALL=C", "https_proxy=p", "DOCKER_HOST=d", "AWS_PROFILE=a", "NODE_EXTRA_CA_CERTS=c",
		"npm_config_registry=r", "npm_config_@acme:registry=r", "UV_INDEX_URL=u", "ProgramFiles(x86)=p", "DISPLAY=:0",
	}
	private := []string{
		"ANTHROPIC_API_KEY=k", "OPENAI_API_KEY=k", "GITHUB_TOKEN=k", "AWS_SECRET_ACCESS_KEY=k", "DATABASE_URL=k", "FOR_SERVER_A=k",
		"npm_config_//example.com/:_authToken=k", "YARN_NPM_AUTH_TOKEN=k", "UV_PUBLISH_TOKEN=k", "UV_INDEX_ACME_PASSWORD=k", "GIT_DIR=k",
	}
	parent := slices.Concat(private, needed)
	check := func(name string, got []string, want ...string) {
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
	}
	check("default", Environ(parent, false, nil, nil), slices.Clone(needed)...)
	check("all", Environ(parent, true, nil, nil), slices.Clone(parent)...)
	check("names", Environ(private, false, []string{"GITHUB_TOKEN", "FOR_*", "UNSET"}, nil), "GITHUB_TOKEN=k", "FOR_SERVER_A=k")
	check("own wins", Environ(needed[:2], false, nil, map[string]string{"PATH": "/x", "E": ""}), "PATH=/x", "E=", "HOME=/h")
}
