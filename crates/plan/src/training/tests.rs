mod lifecycle;
mod restarts;
mod world;
