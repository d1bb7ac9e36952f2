//! A call's zone and language.
