package adapter

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mcp-agent-proxy/internal/model"
)

// terms are what a provider's refusals have taught about one model. Requests
// share them, so a change copies the slice or map.
type terms struct {
	faulted []string       // see Conversation.Faulted
	rung    map[string]int // by level of thinking, how many of its forms were refused
	ceiling int64          // the highest output limit, if known
}

// An offer is the terms on which one request is being tried.
type offer struct {
	terms
	thinking string
	levels   []Level
	// Refused images say nothing sure of the model: one of them may be at fault.
	withhold int // none, newImages or allImages
	// Nor is this shared: the tools of other conversations must not change.
	basic bool
}

const (
	newImages = 1 + iota
	allImages
)

func (o *offer) level() Level {
	if rung := o.rung[o.thinking]; rung < len(o.levels) {
		return o.levels[rung]
	}
	return Level{}
}

var (
	aboutLimit    = regexp.MustCompile(`max.?(completion.|output.?|new.)?tokens`)
	aboutThinking = regexp.MustCompile(`think|reasoning|effort|output_config`)
	aboutHistory  = regexp.MustCompile(`messages\W|\bitem\b|reasoning_content|signature`)
	aboutImages   = regexp.MustCompile(`image|\bvision\b|multi-?modal|input text`)
	aboutCrowding = regexp.MustCompile(`many.image|too much media|at most \d+ image`)
	aboutSchemas  = regexp.MustCompile(`function_?declarations|input_schema|invalid schema for function|schema conversion`)
	// A number that touches a dash is part of a model's name.
	numbers = regexp.MustCompile(`[\w-]*\d[\w-]*`)
)

// revise gives up the part of c that r objects to, and reports whether there
// was one. Each part can be given up only so often, so revising ends.
func (o *offer) revise(r *refusal, c *Conversation) bool {
	// A model's name may hold any of the words.
	words := strings.Join(slices.DeleteFunc(strings.Fields(r.param+" "+r.words()), func(word string) bool {
		return strings.Trim(word, "'\"`.,:()") == strings.ToLower(c.Model)
	}), " ")
	blamesImages := c.images > 0 && o.withhold < allImages && aboutImages.MatchString(words)
	switch kind := r.kind(); {
	case r.began:
		return false
	case kind == model.Rejected && aboutSchemas.MatchString(words): // first, since it quotes properties of any name
		o.basic = true
		return len(c.Tools) > 0 && !c.basic
	case aboutCrowding.MatchString(words) && c.images > 2*c.newImages:
		// Withholding the new ones would leave the model blind for the rest of the run.
		r.crowded = true
		return false
	case blamesImages && (kind == model.Rejected || r.status == http.StatusInternalServerError): // llama.cpp's answer
		o.withhold++
		return true
	case kind != model.Rejected:
		return false
	}
	if limit := limitIn(words, c.MaxOutput); limit > 0 {
		o.ceiling = limit
		return true
	}
	for _, word := range c.optional {
		if strings.Contains(words, word) {
			o.faulted = append(slices.Clip(o.faulted), word)
			return true
		}
	}
	if c.Level == (Level{}) || !aboutThinking.MatchString(words) || aboutHistory.MatchString(words) {
		return false
	}
	rung := map[string]int{}
	maps.Copy(rung, o.rung)
	rung[o.thinking]++
	o.rung = rung
	return true
}

// limitIn returns the output limit that a complaint about a higher one names, or 0.
func limitIn(words string, asked int64) (limit int64) {
	if !aboutLimit.MatchString(words) {
		return 0
	}
	for _, number := range numbers.FindAllString(words, -1) {
		// Below a thousand, it is more likely an HTTP status.
		if n, _ := strconv.ParseInt(number, 10, 64); n >= 1000 && n < asked {
			limit = max(limit, n)
		}
	}
	return limit
}
