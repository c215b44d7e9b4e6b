package page

import (
	"bytes"
	"flag"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "write status-light.png and status-dark.png to this `folder`")

func (b *tab) screenshots() {
	if *screenshots == "" {
		return
	}
	time.Sleep(1500 * time.Millisecond) // lets the last bars grow
	run(b, chromedp.EmulateViewport(1280, 916, chromedp.EmulateScale(1.5)))
	shots := map[string][]byte{}
	for _, scheme := range []string{"light", "dark"} {
		b.scheme(scheme)
		shots["status-"+scheme+".png"] = run(b, chromedp.CaptureScreenshot())
	}
	for name, shot := range shots {
		if err := saveSmall(filepath.Join(*screenshots, name), shot); err != nil {
			b.t.Fatal(err)
		}
	}
}

// saveSmall writes a PNG in its 256 commonest colours, which is all that a flat design needs.
func saveSmall(path string, shot []byte) error {
	full, err := png.Decode(bytes.NewReader(shot))
	if err != nil {
		return err
	}
	area, uses := full.Bounds(), map[color.Color]int{}
	for i := range area.Dx() * area.Dy() {
		uses[full.At(i%area.Dx(), i/area.Dx())]++
	}
	colours := slices.SortedFunc(maps.Keys(uses), func(a, b color.Color) int { return uses[b] - uses[a] })
	small := image.NewPaletted(area, colours[:min(len(colours), 256)])
	draw.Draw(small, area, full, area.Min, draw.Src)
	var out bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&out, small); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}
