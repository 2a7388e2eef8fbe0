// Package check validates the manifests without a cluster. It is a module of its
// own so that idraft does not depend on Kubernetes.
package check

import (
	"os"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
)

// decode refuses unknown kinds and unknown, repeated or mistyped fields, as the API server does.
func decode(document string) (runtime.Object, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(apps.AddToScheme, core.AddToScheme, policy.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	decoder := json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{Yaml: true, Strict: true})
	object, _, err := decoder.Decode([]byte(document), nil, nil)
	return object, err
}

func TestDecodingIsStrict(t *testing.T) {
	for _, spec := range []string{"{clusterIp: None}", "{ports: 1}"} {
		if _, err := decode("{apiVersion: v1, kind: Service, spec: " + spec + "}"); err == nil {
			t.Errorf("%s was accepted", spec)
		}
	}
}

func TestManifests(t *testing.T) {
	text, err := os.ReadFile("../idraft.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var (
		service, ready *core.Service
		budget         *policy.PodDisruptionBudget
		set            *apps.StatefulSet
	)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		object, err := decode(document)
		if err != nil {
			t.Fatal(err)
		}
		switch object := object.(type) {
		case *core.Service:
			if object.Spec.ClusterIP == core.ClusterIPNone {
				service = object
			} else {
				ready = object
			}
		case *policy.PodDisruptionBudget:
			budget = object
		case *apps.StatefulSet:
			set = object
		default:
			t.Fatalf("unexpected %T", object)
		}
	}
	if service == nil || ready == nil || budget == nil || set == nil {
		t.Fatal("want a headless Service, one for clients, a PodDisruptionBudget and a StatefulSet")
	}

	pod := set.Spec.Template
	node := pod.Spec.Containers[0]
	limits := node.Resources.Limits
	selects := func(s map[string]string) bool {
		return len(s) > 0 && labels.SelectorFromSet(s).Matches(labels.Set(pod.Labels))
	}
	asks := func(p *core.Probe, path string) bool {
		return p.HTTPGet.Path == path &&
			slices.ContainsFunc(node.Ports, func(port core.ContainerPort) bool { return port.Name == p.HTTPGet.Port.StrVal })
	}
	for want, holds := range map[string]bool{
		"selectors that match the pods": selects(service.Spec.Selector) && selects(budget.Spec.Selector.MatchLabels) && selects(set.Spec.Selector.MatchLabels),
		"names for unready pods":        set.Spec.ServiceName == service.Name && service.Spec.PublishNotReadyAddresses,
		"clients kept to ready pods": selects(ready.Spec.Selector) && !ready.Spec.PublishNotReadyAddresses &&
			!slices.ContainsFunc(ready.Spec.Ports, func(port core.ServicePort) bool { return port.Name == "peer" }),
		"a limit on memory, all of it requested, and none on CPU": !limits.Memory().IsZero() &&
			limits.Memory().Equal(*node.Resources.Requests.Memory()) && limits.Cpu().IsZero(),
		"a parallel start":             set.Spec.PodManagementPolicy == apps.ParallelPodManagement,
		"one disruption at a time":     budget.Spec.MaxUnavailable.IntValue() == 1,
		"probes":                       asks(node.StartupProbe, "/livez") && asks(node.LivenessProbe, "/livez") && asks(node.ReadinessProbe, "/readyz"),
		"nothing that forms a cluster": len(pod.Spec.InitContainers) == 0 && len(pod.Spec.Containers) == 1 && node.Lifecycle == nil && node.Args[0] == "serve",
		"data on a claimed volume": slices.Contains(node.Args, "--data=/data/node") &&
			slices.ContainsFunc(node.VolumeMounts, func(m core.VolumeMount) bool {
				return m.MountPath == "/data" && m.Name == set.Spec.VolumeClaimTemplates[0].Name
			}),
	} {
		if !holds {
			t.Errorf("want %s", want)
		}
	}
}
