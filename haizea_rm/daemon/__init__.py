"""The live service: one reactor for the scheduler, the XML-RPC server and the driver."""
