// Package kubeapi finds a Kubernetes API server, and calls it with plain JSON. client-go's typed clients and its
// discovery would add every API group to the daemon.
package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock-sandbox/paddock/internal/version"
)

// Timeout bounds each call but a watch.
const Timeout = 30 * time.Second

// Find takes the cluster that the program runs in, or else kubectl's, unless it is given a kubeconfig or a context.
func Find(kubeconfig, context string) (*rest.Config, error) {
	config, err := rest.InClusterConfig()
	if err != nil || kubeconfig+context != "" {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
		config, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	}
	if err != nil {
		return nil, err
	}
	config.UserAgent, config.QPS, config.Burst = "paddockd/"+version.Version, 200, 400
	return config, nil
}

// Client calls one API server as one user.
type Client struct {
	Config *rest.Config
	// Dynamic and REST are for what the functions here do not cover, such as a watch, a log or discovery.
	Dynamic *dynamic.DynamicClient
	REST    *rest.RESTClient
}

// New makes no call.
func New(config *rest.Config) (*Client, error) {
	plain := dynamic.ConfigFor(config)
	plain.GroupVersion = nil
	client, err := rest.UnversionedRESTClientFor(plain)
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	return &Client{Config: config, Dynamic: dynamic.New(client), REST: client}, nil
}

// At is a resource within a namespace, or across the cluster if that is empty.
type At struct {
	Resource  schema.GroupVersionResource
	Namespace string
}

// Of returns the dynamic client of at.
func (c *Client) Of(at At) dynamic.ResourceInterface {
	return c.Dynamic.Resource(at.Resource).Namespace(at.Namespace)
}

// Get reads an object into its type.
func Get[T any](ctx context.Context, c *Client, at At, name string) (object T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	found, err := c.Of(at).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return object, err
	}
	return As[T](found)
}

// List reads every object that has the labels of selector, a page at a time.
func List[T any](ctx context.Context, c *Client, at At, selector string) (all []T, _ error) {
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: 500}); ; {
		limited, cancel := context.WithTimeout(ctx, Timeout)
		page, err := c.Of(at).List(limited, options)
		if cancel(); err != nil {
			return nil, err
		}
		for i := range page.Items {
			object, err := As[T](&page.Items[i])
			if err != nil {
				return nil, err
			}
			all = append(all, object)
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return all, nil
		}
	}
}

// As gives an object its type.
func As[T any](u *unstructured.Unstructured) (object T, _ error) {
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &object)
	return object, err
}

// Ask reads a path that is no resource, such as /version.
func Ask[T any](ctx context.Context, c *Client, path string) (answer T, _ error) {
	data, err := c.REST.Verb(http.MethodGet).AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(Timeout).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}
