package config

// Cloud holds the keys of the modal and daytona backends.
type Cloud struct {
	ModalImage, ModalApp string
	ModalMode            string
	ModalLifetimeSeconds int
	DaytonaImage         string
}

// The names of these backends' keys that other packages refer to.
const (
	KeyModalImage    = "terminal.modal_image"
	KeyModalLifetime = "terminal.modal_lifetime_seconds"
	KeyDaytonaImage  = "terminal.daytona_image"
)

func (t *Terminal) listCloudKeys() []Key {
	const image = "nikolaik/python-nodejs:python3.11-nodejs20"
	c := &t.Cloud
	return []Key{
		{Name: KeyModalImage, Default: image, value: bindArgument(&c.ModalImage),
			Doc: "The image of the modal backend. Unset means `docker_image`."},
		{
			Name: "terminal.modal_app", Default: "berth", value: bindArgument(&c.ModalApp),
			Doc: "The Modal app that holds new sandboxes. It is created if it is missing.",
		},
		{Name: "terminal.modal_mode", Default: "auto", value: bindChoice(&c.ModalMode, "auto", "direct", "managed"),
			Doc: "`managed` creates sandboxes through Hermes' tool gateway. `auto` and `direct` use your own Modal account."},
		{Name: KeyModalLifetime, Default: "86400", value: bindCount(&c.ModalLifetimeSeconds),
			Doc: "Seconds after which Modal ends a running sandbox, a day at most. The next call resumes it from its files."},
		{Name: KeyDaytonaImage, Default: image, value: bindArgument(&c.DaytonaImage),
			Doc: "The image of the daytona backend. Unset means `docker_image`."},
	}
}

// CloudImage is the image that the selected backend's own key sets, unless --image
// overrides it. It is empty if docker_image applies.
func (c *Config) CloudImage() string {
	switch t := c.Terminal; {
	case c.Source(KeyImage).Layer >= FromSandbox:
	case t.Backend == "modal" && c.IsSet(KeyModalImage):
		return t.Cloud.ModalImage
	case t.Backend == "daytona" && c.IsSet(KeyDaytonaImage):
		return t.Cloud.DaytonaImage
	}
	return ""
}
