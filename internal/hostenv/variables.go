package hostenv

import (
	"slices"

	"github.com/berth/berth/internal/config"
)

// ListServerVariables returns the names of the variables with which Berth reaches
// its engines, cloud services and the network, and those of ListVariables. An MCP
// client that passes on only the variables that its settings name must be given these.
func ListServerVariables() []string {
	return slices.Concat(engineVariables, proxyVariables, cloudVariables, ListVariables())
}

var (
	engineVariables = []string{
		"BERTH_DOCKER_BINARY", "BERTH_MODAL_BINARY", "BERTH_GUEST",
		"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_API_VERSION", "DOCKER_DEFAULT_PLATFORM",
		"DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH",
		"CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINER_SSHKEY", "REGISTRY_AUTH_FILE",
		"APPTAINER_CACHEDIR", "APPTAINER_CONFIGDIR", "APPTAINER_TMPDIR", "SINGULARITY_CACHEDIR", "SINGULARITY_CONFIGDIR", "SINGULARITY_TMPDIR",
		"KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "SSH_AUTH_SOCK",
		"XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "DBUS_SESSION_BUS_ADDRESS",
	}
	proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"}

	// The last of cloudVariables are for the credential helpers of kubectl and docker.
	cloudVariables = []string{
		"DAYTONA_API_KEY", "DAYTONA_API_URL", "DAYTONA_V2_API_URL", "DAYTONA_TARGET",
		"MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET", "MODAL_PROFILE", "MODAL_ENVIRONMENT", "MODAL_CONFIG_PATH", "MODAL_SERVER_URL",
		"MODAL_IMAGE_BUILDER_VERSION", "MODAL_OAUTH_CLIENT_ID", "MODAL_OAUTH_JWT_KEY", "MODAL_OAUTH_REFRESH_TOKEN",
		"MODAL_GATEWAY_URL", "TOOL_GATEWAY_SCHEME", "TOOL_GATEWAY_DOMAIN", "TOOL_GATEWAY_USER_TOKEN",
		"AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
		"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR",
	}
)

// ListSettingVariables returns the names of the variables that set the keys of c.
func ListSettingVariables(c *config.Config) []string {
	var names []string
	for _, key := range c.Keys() {
		names = append(names, key.Alias, key.Variable())
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
