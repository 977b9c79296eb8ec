package wire

// ExtractedLine is what `berth-guest extract --from` prints once every file is complete.
const ExtractedLine = "extracted"
