package sandbox

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/internal/config"
)

// timestampGranularity is that of the coarsest file systems. A file that is newer may change again and keep its timestamp.
const timestampGranularity = 2 * time.Second

// settingsByHome maps a config.Home to its cachedSettings.
var settingsByHome sync.Map

type cachedSettings struct {
	settings    *config.Config
	environment []string
}

// LoadSettings is config.Load, except that it reuses this process's last result while the files and the environment are unchanged.
func LoadSettings(home config.Home) (*config.Config, error) {
	environment := os.Environ()
	if value, isCached := settingsByHome.Load(home); isCached {
		if cached := value.(cachedSettings); !cached.settings.IsStale() && slices.Equal(cached.environment, environment) {
			return cached.settings, nil
		}
	}
	isCacheable := !isRecentlyModified(home.ConfigPath()) && !isRecentlyModified(home.DotenvPath())
	settings, err := config.Load(home)
	if err == nil && isCacheable {
		settingsByHome.Store(home, cachedSettings{settings: settings, environment: environment})
	}
	return settings, err
}

func isRecentlyModified(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()).Abs() < timestampGranularity
}
