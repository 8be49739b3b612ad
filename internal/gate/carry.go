package gate

func (p *Passage) carry() {
	closely := p.advance(func(inspect, _ bool) stage {
		if inspect {
			return watched
		}
		return opaque
	})
	if closely == watched || p.isForwarded() {
		p.end("its requests cannot be inspected")
		return
	}
	down := p.startFlow(p.in, p.out, func() error { return pump(p.in, p.out) })
	p.conclude(p.out, down, pump(p.out, p.in))
}
