//! What the user says about how to read the sources.

use crate::base::time::Nanos;
use crate::diagnose::period::Period;
use crate::diagnose::verdict::Objective;
use crate::wire::token::AdminToken;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub unit: Option<Nanos>,
    pub column: Option<String>,
    /// The format of another proxy's log.
    pub pattern: Option<String>,
    pub decimal_mark: Option<char>,
    pub window: Option<Nanos>,
    pub period: Period,
    /// What an unserved request is charged, where the source does not say.
    pub timeout: Nanos,
    /// This stands in for the objectives of all routes.
    pub objective: Option<Objective>,
    pub admin_token: Option<AdminToken>,
}
