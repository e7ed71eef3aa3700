mod disruptions;
mod edits;
mod ending;
mod lifecycle;
mod restarts;
mod waiting;
mod world;
