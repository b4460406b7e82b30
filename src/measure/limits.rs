//! The limit on routes, for the settings, the ledger, the live page and `report` alike.

/// How many routes the settings may have, besides the default one.
pub const MAX_ROUTES: usize = 5000;

/// How many routes may be known at once. A route that a reload removes keeps its counts until a restart, and
/// `report` merges instances whose settings differ, so this is several files' worth.
pub const MAX_KNOWN_ROUTES: usize = 4 * MAX_ROUTES;

/// The longest name of a route or a pool, in bytes.
pub const MAX_NAME_LENGTH: usize = 200;
