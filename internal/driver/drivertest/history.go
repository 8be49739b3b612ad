package drivertest

import "github.com/paddock-sandbox/paddock/client"

func history(r *rig) {
	request := client.CreateRequest{History: &client.History{Key: "notes", Paths: []string{".tool/*.jsonl"}}}
	if !r.traits.OwnRoot {
		_, err := r.tryCreate(request)
		equal(r, "a history without a home", client.CodeOf(err), client.CodeUnsupported)
		return
	}
	first := r.create(request)
	first.sh(`cd; mkdir .tool; echo first >.tool/log.jsonl; echo planted >.tool/settings; ln -s /etc/passwd .tool/link.jsonl`)
	_, err := r.api.Stop(r.ctx, first.ID)
	r.must(err)
	_, err = r.api.Remove(r.ctx, first.ID)
	r.must(err)

	second := r.create(request)
	equal(r, "what the next one has", second.sh(`cd ~/.tool; echo second >>log.jsonl; touch new.jsonl; cat *`), "first\nsecond")
	_, err = r.api.Discard(r.ctx, second.ID)
	r.must(err)
	equal(r, "what a discarded one left", r.create(request).sh(`cd ~/.tool; ls; cat *`), "log.jsonl\nfirst")
}
