<!-- Maven copies one library and its dependencies. The installer sets the three properties. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kubecred</groupId>
  <artifactId>client-library</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>${library.group}</groupId>
      <artifactId>${library.artifact}</artifactId>
      <version>${library.version}</version>
    </dependency>
  </dependencies>
</project>
