//! A page, its common blocks and charts, and the formats in which it is shown.

pub mod blocks;
pub mod charts;
pub mod html;
pub mod page;
