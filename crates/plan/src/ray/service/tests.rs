mod edits;
mod incremental;
mod lifecycle;
mod ports;
mod storage;
mod upgrades;
mod world;
