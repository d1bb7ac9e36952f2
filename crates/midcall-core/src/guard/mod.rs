//! What must hold before a tool is used.
