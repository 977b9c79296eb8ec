// Package fileattr supervises the calls by which root of an image could leave a file on the host with a harmful mode or owner.
package fileattr
