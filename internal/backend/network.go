package backend

// NetworkCapabilities are the Linux capabilities that a container's guest needs for a wire.NetworkSetup, with their numbers.
// SETPCAP lets it remove them from its bounding set.
var NetworkCapabilities = map[string]int{"SETPCAP": 8, "NET_ADMIN": 12, "NET_RAW": 13}
