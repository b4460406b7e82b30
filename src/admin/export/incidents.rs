//! The series that says which incidents go on.

use super::family::{Families, labels};
use crate::diagnose::incidents::Kind;

pub fn add(families: &mut Families, open: &[Kind]) {
    let series = Kind::of_one_instance()
        .map(|kind| (labels([("kind", kind.label())]), f64::from(open.contains(&kind))));
    families.numbers("incident_open", "1 while an incident of this kind goes on.", series);
}
