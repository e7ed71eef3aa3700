mod edits;
mod incremental;
mod lifecycle;
mod upgrades;
mod world;
