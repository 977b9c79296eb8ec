package store

// Phase is a sandbox's stored state. The values are part of the record's format.
type Phase string

// The phases in which no operation is pending.
const (
	// PhaseCreating is stored before the backend is called, so that whatever a killed
	// creator leaves has an owner. No command has run yet.
	PhaseCreating Phase = "making"
	PhaseCreated  Phase = "made"
	// PhaseRemoved means that only the persistent files remain.
	PhaseRemoved Phase = "removed"
	// PhaseParked means that the next Create brings back the files and packages.
	PhaseParked Phase = "parked"
)

// The phases of a pending operation, which the next holder of the lock completes.
const (
	PhaseParking   Phase = "parking"
	PhaseRestoring Phase = "restoring"
	PhaseResetting Phase = "resetting"
	// PhaseWiping is a reset that deletes the persistent files too.
	PhaseWiping Phase = "wiping"
	// PhaseForking is rolled back instead, since the fork's source may be gone.
	PhaseForking Phase = "forking"
)

// IsPending reports whether the phase is that of a pending operation.
func (p Phase) IsPending() bool {
	return p != PhaseCreating && p != PhaseCreated && p != PhaseRemoved && p != PhaseParked
}

// StagingState describes the files that a restore has beside the sandbox's own.
type StagingState string

// The values are part of the record's format.
const (
	StagingNone StagingState = ""
	// StagingDirty means that any such files are to be deleted.
	StagingDirty StagingState = "dirty"
	// StagingReady, in PhaseRestoring, means that the snapshot is staged whole.
	StagingReady StagingState = "ready"
)
