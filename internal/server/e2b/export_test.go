package e2b

// Patterns lists every route.
func Patterns() []string { return New(Config{}).patterns }
