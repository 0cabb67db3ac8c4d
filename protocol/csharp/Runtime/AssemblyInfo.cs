[assembly: System.Runtime.CompilerServices.InternalsVisibleTo("Fangate.Tests")]
