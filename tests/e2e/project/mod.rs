//! Rules for hwtest's own source code.

mod layout;
