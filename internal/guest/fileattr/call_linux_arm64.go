package fileattr

// This architecture has only the *at variants.
var legacySetuidSyscalls, legacyChownSyscalls []uint32

func convertLegacyCall(number uint32, args [6]uint64) (uint32, [6]uint64) { return number, args }
