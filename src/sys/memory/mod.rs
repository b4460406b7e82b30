//! The process's memory: its budget, what holds it, and the pace at which peers may add to it.

mod budget;
mod holder;
mod intake;

pub use budget::{
    Pressure, Reservation, Shortage, Upkeep, count_socket_bytes, limit, pressure, pressure_on_arrival,
    set_aside, set_limit,
};
pub use holder::{Held, Holder};
pub use intake::{Intake, has_room_for_head};
