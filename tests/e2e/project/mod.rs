//! Rules for hwtest's own source code and manual.

mod layout;
mod manual;
