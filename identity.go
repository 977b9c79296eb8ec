package berth

// ProjectDir returns Info.Mount: the directory on the host that the sandbox has mounted or copied, or "".
func (s *Sandbox) ProjectDir() string { return s.client.Identity.Mount }

// ReadInstanceID returns a random ID from the sandbox's record, or ErrNoSandbox. It stays the same until the sandbox
// is removed, and a later sandbox of the task has another.
func (s *Sandbox) ReadInstanceID() (string, error) {
	record, err := s.client.Identity.ReadExisting()
	if err != nil {
		return "", err
	}
	return record.Sandbox.InstanceID, nil
}
