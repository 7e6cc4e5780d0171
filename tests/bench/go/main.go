// The yardstick: serves a saved page's gauges as a typical Go exporter does, from cached constant metrics.
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
)

type cached []prometheus.Metric

func (c cached) Describe(chan<- *prometheus.Desc) {}

func (c cached) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c {
		out <- metric
	}
}

func main() {
	page, err := os.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	families, err := new(expfmt.TextParser).TextToMetricFamilies(page)
	if err != nil {
		log.Fatal(err)
	}
	var metrics cached
	for name, family := range families {
		for _, sample := range family.Metric {
			labels := prometheus.Labels{}
			for _, label := range sample.Label {
				labels[label.GetName()] = label.GetValue()
			}
			description := prometheus.NewDesc(name, family.GetHelp(), nil, labels)
			value := sample.GetGauge().GetValue()
			metrics = append(metrics, prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value))
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)
	log.Fatal(http.ListenAndServe(os.Args[2], promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
}
