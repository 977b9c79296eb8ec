package projectcopy

import (
	"context"
	"fmt"

	"github.com/berth/berth/internal/workspace/hostgit"
)

// systemConfigName is a file in the git directory at the top of a copy. See SystemConfigPath.
const systemConfigName = "berth-system-config"

// SystemConfigPath is the file for GIT_CONFIG_SYSTEM, relative to a copy of a repository. It gives the user's identity to the
// repositories that the sandbox creates. Unlike a variable, it does not override the identity that the sandbox sets.
const SystemConfigPath = ".git/" + systemConfigName

// addConfig adds the config file of the repository at prefix, with the text content, and at the top also systemConfigName.
func (t gitTexts) addConfig(prefix, content string, config hostgit.SandboxConfig) {
	t["config"] = content
	if prefix == "" {
		t[systemConfigName] = hostgit.SystemConfigInclude + config.Global
	}
}

// setSentConfig records the git configuration that the copy of the repository at prefix has received.
func (b *baseline) setSentConfig(prefix, config string) {
	if b.Configs == nil {
		b.Configs = map[string][]byte{}
	}
	b.Configs[prefix] = []byte(config)
}

// syncConfig gives the copy of source the git settings that have changed on the host since it last received any.
func (o *operation) syncConfig(ctx context.Context, source sourceRepository) error {
	config, err := source.BuildSandboxConfig(ctx)
	if err != nil {
		return err
	}
	if base, isKnown := o.baseline.Configs[source.prefix]; isKnown && string(base) != config.Config {
		gitDir, err := o.locateGuestGitDir(ctx, source.prefix)
		if gitDir == nil {
			return err
		}
		texts, err := gitDir.readTexts(ctx, "config")
		if len(texts) == 0 || err != nil {
			return err
		}
		updated, err := hostgit.UpdateConfig(ctx, texts["config"], string(base), config.Config)
		if err != nil {
			o.Notify(fmt.Sprintf("%s/config does not get the host's changed git settings: %.300v", gitDir.Dir, err))
			return nil
		}
		files := gitTexts{}
		files.addConfig(source.prefix, updated, config)
		if err := gitDir.overwrite(ctx, files.listUploads("")); err != nil {
			return err
		}
	}
	o.baseline.setSentConfig(source.prefix, config.Config)
	return nil
}
