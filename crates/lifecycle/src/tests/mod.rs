mod rig;
mod simulation;
