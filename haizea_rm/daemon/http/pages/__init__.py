"""The pages for browsers. They only translate: each calls the operations, as XML-RPC does."""
