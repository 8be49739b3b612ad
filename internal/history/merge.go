package history

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
)

// maxListBytes bounds a JSON array that is merged, since its items take many times their size.
const maxListBytes = 4 << 20

// merge joins two versions of a log: a JSON array, or lines. It reports false for anything else.
func merge(name string, kept, added []byte) ([]byte, bool) {
	switch ext := filepath.Ext(name); {
	case bytes.HasPrefix(kept, added):
		return kept, true
	case bytes.HasPrefix(added, kept):
		return added, true
	case ext == ".json":
		return mergeLists(kept, added)
	case ext == ".jsonl":
		return mergeLines(kept, added), true
	}
	return nil, false
}

// mergeLines appends what follows the lines that both start with.
func mergeLines(kept, added []byte) []byte {
	same := 0
	for same < min(len(kept), len(added)) && kept[same] == added[same] {
		same++
	}
	same = bytes.LastIndexByte(added[:same], '\n') + 1
	if bytes.HasSuffix(kept, added[same-min(same, 1):]) { // an earlier try got this far
		return kept
	} else if !bytes.HasSuffix(kept, []byte("\n")) {
		return slices.Concat(kept, []byte("\n"), added[same:])
	}
	return slices.Concat(kept, added[same:])
}

func mergeLists(kept, added []byte) ([]byte, bool) {
	var all, more []json.RawMessage
	if len(kept)+len(added) > maxListBytes || json.Unmarshal(kept, &all) != nil || json.Unmarshal(added, &more) != nil {
		return nil, false
	}
	compact := func(item json.RawMessage) string {
		text, _ := json.Marshal(item) // it has just been parsed
		return string(text)
	}
	known := make(map[string]bool)
	for _, item := range all {
		known[compact(item)] = true
	}
	merged, err := json.Marshal(append(all, slices.DeleteFunc(more, func(item json.RawMessage) bool { return known[compact(item)] })...))
	return merged, err == nil
}
