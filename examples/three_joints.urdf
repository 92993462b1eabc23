<!-- The arm of three_joints.py. Each mass is 20% off, and it knows no friction. -->
<robot name="three_joints">
  <link name="base"/>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 -0.05"/>
      <mass value="3.6"/>
      <inertia ixx="0.021" iyy="0.021" izz="0.036" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="turret_joint" type="continuous">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 0 1"/>
  </joint>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 -0.2"/>
      <mass value="1.6"/>
      <inertia ixx="0.0221" iyy="0.0221" izz="0.0016" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="upper_joint" type="continuous">
    <parent link="turret"/>
    <child link="upper"/>
    <origin xyz="0 0 -0.1"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="lower">
    <inertial>
      <origin xyz="0 0 -0.175"/>
      <mass value="1.2"/>
      <inertia ixx="0.0128" iyy="0.0128" izz="0.0012" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="lower_joint" type="continuous">
    <parent link="upper"/>
    <child link="lower"/>
    <origin xyz="0 0 -0.4"/>
    <axis xyz="0 1 0"/>
  </joint>
</robot>
