// Pulumi's Kubernetes provider. Its own main package embeds generated files that its Go module lacks.
// The schema serves only `pulumi import` and `.get`, so an empty one will do.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	provider.Serve("kubernetes", "v4.25.0", []byte("{}"), []byte("{}"))
}
