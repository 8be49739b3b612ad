// Package helm holds the chart, and its tests.
package helm
