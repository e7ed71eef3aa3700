//! The web page of `heliostat ui`, and the way to Ray's dashboard. Both listen on loopback, and act
//! with the user's own credentials.
//!
//! Pages are rendered here, so that every name and message is escaped in one place. The script in
//! `assets/` only fetches them again, and shows logs.

mod feed;
mod logs;
mod loopback;
mod pages;
mod ray;
mod routes;

pub use loopback::Server;
pub use ray::forward_dashboard;
pub use routes::serve_page;
