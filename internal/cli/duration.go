package cli

import (
	"errors"
	"math"
	"strings"
	"time"
	"unicode"
)

// duration is a flag that takes 30s, 5m, 7d or 1d12h, or a bare number of seconds.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	parsed, isValid := parseDuration(text)
	if !isValid {
		return errors.New("must be a duration such as 30s, 5m or 7d")
	}
	*d = duration(parsed)
	return nil
}

// parseDuration is time.ParseDuration with the unit d, with seconds for a bare number, and with no negative values.
func parseDuration(text string) (total time.Duration, isValid bool) {
	const digits = "0123456789."
	text = strings.TrimPrefix(text, "+")
	if strings.Trim(text, digits) == "" {
		text += "s"
	}
	for text != "" {
		unitAndRest := strings.TrimLeft(text, digits)
		number := strings.TrimSuffix(text, unitAndRest)
		text = strings.TrimLeftFunc(unitAndRest, unicode.IsLetter)
		unit := strings.TrimSuffix(unitAndRest, text)
		scale := time.Duration(1)
		if unit == "d" {
			unit = "h"
			scale = 24
		}
		component, err := time.ParseDuration(number + unit)
		if err != nil || unit == "" || component > (math.MaxInt64-total)/scale {
			return 0, false
		}
		total += component * scale
	}
	return total, true
}
